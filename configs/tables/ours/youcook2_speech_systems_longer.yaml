title: "YouCook2 from speech: three systems with three times the training"
config: youcook2_speech_plain
split: val
baseline: VLTinT
metrics: [cider_mart, bleu4_mart]
note: Whether the table of all systems depends on its short budget. Only the epochs differ from it; no rate was tuned again.
rows:
  - {name: VLTinT, set: {epochs: 24, lr: 0.005}}
  - {name: CLearViD, use: [noise, dropout, mish], set: {epochs: 24, lr: 0.002}}
  - {name: Vanilla Transformer, set: {epochs: 24, model: vanilla, unlikelihood: 0, lr: 0.002}}
