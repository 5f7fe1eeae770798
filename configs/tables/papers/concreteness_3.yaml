title: "Concreteness paper, Table III: BLEU-4 against the logarithm of the training size"
base: concreteness_2
kind: regression
saving_at: 50000
compare_on: saving
paper_metrics: [a, b, r, saving_without_intercepts]
figures: [sizes]
rows:
  - {name: Vanilla, paper: [1.934, 5.709, 0.996, null]}
  - {name: Concreteness, use: concreteness, paper: [2.028, 5.483, 0.994, 40]}
  - {name: Human norms, use: norms, paper: [1.975, 6.124, 0.992, 20]}
claims:
  - {claim: Concreteness saves data, row: Concreteness}
  - {claim: Human norms save data, row: Human norms}
