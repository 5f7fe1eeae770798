title: "Charades: six models under one scorer"
base: charades_ablation
baseline: VLTinT
figures: [effects]
note: Charades-STA's test videos, split anew. All models use the size, losses and training that were chosen for VLTinT.
rows:
  - {name: Vanilla Transformer, set: {model: vanilla, video_slots: 32}}
  - {name: Transformer-XL, set: {model: xl, video_slots: 32}}
  - {name: Transformer-XLRG, set: {model: xlrg, video_slots: 32}}
  - {name: MART, set: {model: mart}}
  - {name: VLTinT}
  - {name: CLearViD, use: [noise, dropout, mish]}
claims:
  - {claim: CLearViD beats MART, row: CLearViD, against: MART}
  - {claim: CLearViD beats the vanilla transformer, row: CLearViD, against: Vanilla Transformer}
