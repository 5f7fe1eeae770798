title: "Concreteness paper, Table IV: the words that a trained model finds easy"
kind: words
config: yoga_vanilla
quotes: yoga
metrics: [bleu4]
note: Marked words have a loss under the vanilla model at or below the median of the training tokens (of about 2,000 sentences).
rows:
  - {name: Vanilla}
