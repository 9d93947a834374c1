id: InvertedDoublePendulum-v5
