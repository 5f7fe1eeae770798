title: "Concreteness paper, Table VI: all metrics on the subsets"
config: coco_vanilla
quotes: coco
metrics: [bleu1, bleu4, cider, rouge_l]
compare_on: cider
sizes: [4000, 8000, 16000, 32000]
demo_sizes: [40, 80, 160]
rows:
  - {name: Vanilla,
     paper: [[64.22, 21.51, 63.25, 46.79], [66.48, 23.13, 71.08, 48.32], [68.26, 24.75, 77.94, 49.48], [69.62, 25.83, 82.49, 50.42]]}
  - {name: Human norms, use: norms,
     paper: [[65.55, 22.66, 68.14, 47.86], [67.84, 24.10, 74.30, 48.79], [68.28, 24.88, 79.05, 49.58], [70.05, 26.30, 84.89, 51.00]]}
  - {name: Concreteness, use: concreteness,
     paper: [[65.34, 21.86, 67.36, 47.42], [67.26, 23.87, 73.47, 48.83], [68.35, 25.03, 80.01, 49.86], [70.03, 26.48, 85.80, 50.84]]}
  - {name: "Word soft loss, self", use: word_soft_loss,
     paper: [[64.64, 21.68, 64.81, 47.12], [66.97, 23.66, 72.99, 48.62], [68.51, 24.81, 79.27, 49.61], [69.63, 25.97, 83.30, 50.59]]}
  - {name: "Word soft loss, held", use: word_soft_loss, set: {teacher: held},
     paper: [[63.83, 21.38, 63.25, 46.88], [66.68, 23.38, 72.31, 48.33], [68.69, 25.41, 79.13, 49.97], [69.96, 26.39, 83.93, 50.77]]}
  - {name: "Word soft loss, whole", use: word_soft_loss, set: {teacher: whole},
     paper: [[64.66, 21.25, 64.55, 46.90], [67.28, 23.19, 73.04, 48.66], [68.85, 25.05, 79.52, 49.86], [70.18, 26.61, 84.57, 50.86]]}
  - {name: "Sentence soft loss, self", use: sentence_soft_loss,
     paper: [[64.75, 22.06, 66.23, 47.26], [66.85, 23.72, 73.03, 48.70], [68.19, 24.81, 78.02, 49.64], [69.56, 26.37, 82.90, 50.58]],
     note: &mean "Sentences are weighted by the per-token geometric mean of the teacher's probability; the paper's product collapses on the shortest."}
  - {name: "Sentence soft loss, held", use: sentence_soft_loss, set: {teacher: held},
     paper: [[64.48, 21.76, 65.92, 47.06], [66.67, 23.85, 72.89, 48.76], [68.18, 24.56, 77.61, 49.58], [69.33, 26.07, 81.67, 50.42]], note: *mean}
  - {name: "Sentence soft loss, whole", use: sentence_soft_loss, set: {teacher: whole},
     paper: [[64.46, 21.85, 66.56, 47.33], [66.96, 23.41, 72.96, 48.64], [68.59, 25.55, 79.18, 49.77], [69.72, 25.99, 82.69, 50.43]], note: *mean}
claims:
  - {claim: Concreteness beats vanilla on the subsets, row: Concreteness}
  - {claim: Human norms beat vanilla on the subsets, row: Human norms}
