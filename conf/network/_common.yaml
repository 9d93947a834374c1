# Options of every network, your own included. Its widths, activation and layer norm are the algorithm's options.
class: auto               # a built-in network, or my_module:MyClass
name: ${.class}           # what tuned settings and reports call it
