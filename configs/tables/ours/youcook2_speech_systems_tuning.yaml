title: "YouCook2 from speech: two learning rates for every system"
config: youcook2_speech_plain
split: val
seeds: 1
metrics: [bleu4_mart, cider_mart]
note: Each system keeps its rate with the higher BLEU-4, as CIDEr is too noisy on so few videos.
rows:
  - {name: VLTinT, set: {lr: &rates [0.002, 0.005]}}
  - {name: CLearViD, use: [noise, dropout, mish], set: {lr: *rates}}
  - {name: Memory Transformer, set: {model: memory_transformer, video_slots: 53, unlikelihood: 1, max_length: 150, lr: *rates}}
  - {name: Transformer-XL, set: {model: xl, unlikelihood: 0, lr: *rates}}
  - {name: Transformer-XLRG, set: {model: xlrg, unlikelihood: 0, lr: *rates}}
  - {name: MART, set: {model: mart, unlikelihood: 0, lr: *rates}}
  - {name: Adv-inf's generator, set: {model: adv_inf, context_epochs: 2, lr: *rates}}
  - {name: GVD, set: {model: gvd, video_slots: 53, lr: *rates}}
  - {name: PDVC, set: {model: pdvc, video_slots: 32, lr: *rates}}
  - {name: Vanilla Transformer, set: {model: vanilla, unlikelihood: 0, lr: *rates}}
