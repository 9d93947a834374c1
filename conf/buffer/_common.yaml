# Options of every buffer, your own included.
class: ???                # a built-in buffer, or my_module:MyClass
name: ${.class}           # what tuned settings and reports call it
capacity: 1_000_000       # transitions kept, over all environments, besides demonstrations
n_step: 1                 # rewards summed before bootstrapping
demo_share: null          # this share of each batch comes from demos.path; null draws from all rows alike

prioritized: false        # true samples in proportion to max(|td error| + eps, min_error)^alpha
alpha: 0.6                # 0 is uniform
eps: 1.0e-6               # added to the error of the agent's rows
demo_eps: ${.eps}         # added to the error of demonstration rows
min_error: 0.0            # smaller errors count as this
importance_weights: true  # weights the loss to undo the sampling bias
beta: 0.4                 # the weights' exponent at step 0, which rises to 1 ...
beta_steps: 1_000_000     # ... over this many steps
refresh_every: null       # new rows get the largest priority yet seen; N re-reads it from the buffer every N updates
