title: "Flickr8k, 1,000 training images: the paper's curricula"
config: flickr8k_vanilla
metrics: [cider, bleu4, meteor, rouge_l]
figures: [effects, curves]
rows:
  - {name: Vanilla, seeds: 5}
  - {name: Concreteness, use: concreteness, seeds: 5}
  - {name: Human norms, use: norms}
  - {name: Reversed, use: reversed}
  - {name: Random, use: random, seeds: 5, note: Each seed has one assignment of its own.}
  - {name: Word soft loss, use: word_soft_loss}
  - name: Sentence soft loss
    use: sentence_soft_loss
    note: Sentences are weighted by the per-token geometric mean of the teacher's probability; the paper's product collapses on the shortest.
claims:
  - {claim: Concreteness beats vanilla, row: Concreteness}
  - {claim: Concreteness beats random scores, row: Concreteness, against: Random}
  - {claim: Human norms beat vanilla, row: Human norms}
  - {claim: Reversed concreteness does not beat vanilla, row: Reversed, expect: no_higher}
  - {claim: Random scores do not beat vanilla, row: Random, expect: no_higher}
  - {claim: Soft word loss learns faster early, row: Word soft loss, metric: early_bleu1}
  - {claim: Soft sentence loss learns faster early, row: Sentence soft loss, metric: early_bleu4}
