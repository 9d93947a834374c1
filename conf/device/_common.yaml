# Options of every device.
name: ???                 # auto, cpu, cuda, cuda:N or mps
threads: 1                # CPU threads; sums, and so results, differ with the count
fast: true                # false uses plain torch modules and optimisers throughout
graphs: auto              # auto records and replays each update that is seen to allow it; false never does
precision: float32        # bfloat16 rounds the operands of wide layers' products in updates; runs of the two are not pooled
