# The paper's LSTM, which sees the image once, trained in the manner of flickr8k_strong.
base: flickr8k_strong
model: lstm
image_gain: 1.0
scheduled_sampling: 0
dropout: 0.1
lr: 0.002
validate_steps: 1000  # its greedy captions are full of the unknown word, so they choose a checkpoint badly
