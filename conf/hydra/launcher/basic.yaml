# Runs a sweep's jobs in parallel on this machine.
_target_: BasicLauncher
