id: InvertedDoublePendulum-v4
