id: Pusher-v5
