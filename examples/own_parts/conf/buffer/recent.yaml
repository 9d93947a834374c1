# Samples only the newest rows.
class: recent_replay:RecentReplay
name: recent
window: 10_000            # rows to sample from
