title: "Concreteness paper, Table VII: all metrics on the whole training set"
config: coco_vanilla
quotes: coco
metrics: [bleu1, bleu4, cider, rouge_l]
compare_on: cider
rows:
  - {name: Vanilla, paper: [71.36, 28.04, 90.20, 51.87]}
  - {name: Human norms, use: norms, paper: [72.46, 29.41, 94.30, 52.54]}
  - {name: Concreteness, use: concreteness, paper: [72.09, 28.78, 92.20, 52.16]}
  - {name: "Word soft loss, self", use: word_soft_loss, paper: [71.29, 27.87, 90.38, 52.02]}
  - {name: "Sentence soft loss, self", use: sentence_soft_loss, paper: [71.02, 27.59, 87.80, 51.66],
     note: &mean "Sentences are weighted by the per-token geometric mean of the teacher's probability; the paper's product collapses on the shortest."}
claims:
  - {claim: Concreteness beats vanilla on the whole set, row: Concreteness}
  - {claim: Human norms beat vanilla on the whole set, row: Human norms}
