# Transformer-XL.
base: activitynet_mart
model: xl

demo:
  video_slots: 8
  max_words: 10
  max_length: 11
