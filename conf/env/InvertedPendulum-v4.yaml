id: InvertedPendulum-v4
