title: "Flickr8k, 1,000 training images: each model's settings, chosen on validation without a curriculum"
config: flickr8k_strong
split: val
seeds: 1
metrics: [cider, bleu4]
rows:
  - {name: "LSTM, 50 images a batch", group: LSTM, config: flickr8k_lstm}
  - {name: "LSTM, 10 images a batch, beam 10", group: LSTM, config: flickr8k_lstm,
     set: {batch_size: 10, captions_per_item: 5, epochs: 10, lr: 0.002, dropout: 0.1, validate_steps: 1000, beam: 10}}
  - {name: "LSTM, 10 images a batch, decay 1", group: LSTM, config: flickr8k_lstm,
     set: {batch_size: 10, captions_per_item: 5, epochs: 12, lr: 0.002, dropout: 0.1, weight_decay: 1.0}}
  - {name: "LSTM, 10 images a batch, 20 epochs", group: LSTM, config: flickr8k_lstm,
     set: {batch_size: 10, captions_per_item: 5, epochs: 20, lr: 0.001, dropout: 0.3, min_count: 2, validate_steps: 500}}
  - {name: "LSTM, the paper's recipe, 12 epochs", group: LSTM, config: flickr8k_vanilla,
     set: {standardise: true, epochs: 12, lr: 0.001, lr_decay_epochs: 2, validate_steps: 1200, beam: 5, width: 192,
           scheduled_sampling: 0}}
  - {name: "LSTM, the paper's recipe, 20 epochs", group: LSTM, config: flickr8k_vanilla,
     set: {standardise: true, epochs: 20, lr: 0.001, lr_schedule: cosine, validate_steps: 500, width: 192}}
  - {name: "LSTM, the paper's recipe, 30 epochs", group: LSTM, config: flickr8k_vanilla,
     set: {standardise: true, validate_steps: 500},
     note: "Four times the first row's training time, and so not the one in flickr8k_ladder. flickr8k_final tests it."}
  - {name: "Strong, dropout 0.3", group: Strong, set: {dropout: 0.3}}
  - {name: "Strong, dropout 0.4", group: Strong, set: {dropout: 0.4}}
  - {name: "SigLIP, dropout 0.3", group: SigLIP, config: flickr8k_siglip, set: {dropout: 0.3}}
  - {name: "SigLIP, dropout 0.4", group: SigLIP, config: flickr8k_siglip, set: {dropout: 0.4}}
  - {name: "Language model, lr 0.0003", group: Language model, config: flickr8k_language_model, set: {lr: 0.0003}}
  - {name: "Language model, lr 0.001", group: Language model, config: flickr8k_language_model, set: {lr: 0.001}}
