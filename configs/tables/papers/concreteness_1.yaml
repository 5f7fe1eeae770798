title: "Concreteness paper, Table I: pose captioning and retrieval"
config: yoga_vanilla
quotes: yoga
metrics: [bleu4, pair_recall, verb_recall, noun_recall, hit20, mean_rank]
figures: [effects, curves]
rows:
  - {name: Vanilla, paper: [8.12, 13.45, 16.16, 21.81, 13.95, 564.18]}
  - {name: Sentence loss, use: sentence_loss, paper: [8.70, 13.46, 16.50, 23.21, 13.94, 566.89]}
  - name: Sentence soft loss
    use: sentence_soft_loss
    paper: [9.05, 14.89, 17.72, 23.94, 14.25, 553.70]
    note: Sentences are weighted by the per-token geometric mean of the teacher's probability; the paper's product collapses on the shortest.
  - {name: Word loss, use: word_loss, paper: [8.11, 12.63, 15.57, 21.07, 12.82, 606.06]}
  - {name: Word soft loss, use: word_soft_loss, paper: [9.35, 13.34, 16.62, 22.11, 10.59, 631.95]}
  - {name: Concreteness, use: concreteness, paper: [8.74, 14.19, 17.00, 22.24, 14.51, 513.17]}
  - {name: Human norms, use: norms, paper: [8.46, 13.58, 16.27, 22.16, 14.02, 561.64]}
  - {name: Reversed, use: reversed, paper: [7.97, 13.42, 16.13, 21.54, 13.29, 589.47]}
  - name: Random
    use: random
    average: [{assignment: 0}, {assignment: 1}, {assignment: 2}]
    paper: [8.26, 13.03, 15.93, 21.74, 12.49, 595.94]
claims:
  - {claim: Concreteness beats vanilla at captioning, row: Concreteness}
  - {claim: Concreteness beats vanilla at retrieval, row: Concreteness, metric: mean_rank, expect: lower}
  - {claim: Reversed concreteness does not beat vanilla, row: Reversed, expect: no_higher}
  - {claim: Random scores do not beat vanilla, row: Random, expect: no_higher}
  - {claim: Hard sentence loss learns faster early, row: Sentence loss, metric: early_bleu4}
  - {claim: Hard word loss learns faster early, row: Word loss, metric: early_bleu1}
  - {claim: Soft sentence loss learns faster early, row: Sentence soft loss, metric: early_bleu4}
  - {claim: Soft word loss learns faster early, row: Word soft loss, metric: early_bleu1}
  - {claim: Soft beats hard for words, row: Word soft loss, against: Word loss}
  - {claim: Soft beats hard for sentences, row: Sentence soft loss, against: Sentence loss}
  - {claim: Soft word loss beats vanilla at captioning, row: Word soft loss}
  - {claim: Soft word loss harms retrieval, row: Word soft loss, metric: mean_rank}
