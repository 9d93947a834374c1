# Every stored transition is equally likely. Options: _common.yaml.
class: uniform
