id: FetchReach-v4
