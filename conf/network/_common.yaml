# Options of every network, your own included. Its widths, activation and layer norm are the algorithm's options.
class: auto               # a built-in network, or my_module:MyClass
name: ${.class}           # what tuned settings and reports call it
convolutions: null        # the [channels, kernel, stride] of each layer in front of an image; null picks by its size
padding: 0                # zeros around each of those layers' inputs
