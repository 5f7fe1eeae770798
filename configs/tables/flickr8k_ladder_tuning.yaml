title: "Flickr8k, 1,000 training images: each rung's settings, chosen on validation without a curriculum"
config: flickr8k_strong
set: {scene_use: true}
split: val
seeds: 1
metrics: [cider, bleu4]
rows:
  - {name: "LSTM, lr 0.002, dropout 0.5", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.002, dropout: 0.5, validate_steps: 250}}
  - {name: "LSTM, lr 0.004, dropout 0.5", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.004, dropout: 0.5, validate_steps: 250}}
  - {name: "LSTM, lr 0.002, dropout 0.3", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.002, dropout: 0.3, validate_steps: 250}}
  - {name: "LSTM, lr 0.001, dropout 0.3", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.001, dropout: 0.3, validate_steps: 250}}
  - {name: "LSTM, lr 0.002, dropout 0.1", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.002, dropout: 0.1, validate_steps: 250}}
  - {name: "LSTM, lr 0.003, dropout 0.1, width 128", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.003, dropout: 0.1, width: 128, validate_steps: 250}}
  - {name: "LSTM, lr 0.004, dropout 0.2, not standardised", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.004, dropout: 0.2, standardise: false, validate_steps: 250}}
  - {name: "LSTM, lr 0.002, dropout 0.2, words used twice", group: LSTM, config: flickr8k_lstm,
     set: {lr: 0.002, dropout: 0.2, min_count: 2, validate_steps: 250}}
  - {name: "Strong, dropout 0.3", group: Strong, set: {dropout: 0.3}}
  - {name: "Strong, dropout 0.4", group: Strong, set: {dropout: 0.4}}
  - {name: "SigLIP, dropout 0.3", group: SigLIP, config: flickr8k_siglip, set: {dropout: 0.3}}
  - {name: "SigLIP, dropout 0.4", group: SigLIP, config: flickr8k_siglip, set: {dropout: 0.4}}
  - {name: "Language model, lr 0.0003", group: Language model, config: flickr8k_language_model, set: {lr: 0.0003}}
  - {name: "Language model, lr 0.001", group: Language model, config: flickr8k_language_model, set: {lr: 0.001}}
