# Options of every reward source, your own included.
class: ???                # a built-in reward source, or my_module:MyClass
name: ${.class}           # what tuned settings and reports call it
