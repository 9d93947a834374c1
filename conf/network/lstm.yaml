# Memory: an LSTM, with the options of gru.
defaults: [gru, _self_]
class: lstm
