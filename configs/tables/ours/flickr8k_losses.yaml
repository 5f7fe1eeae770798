# The seeds were fixed before any run. One seed's difference in BLEU-4 has a standard deviation of about 0.5, so five
# give an interval of about ±0.7, which tells the paper's +1.24 for words from nothing, and not its +0.35 for sentences.
title: "Flickr8k, the paper's model and recipe: the four loss curricula"
config: flickr8k_vanilla
set: {validate_steps: 250}
seeds: 5
first_seed: 20
own_subsets: true
metrics: [cider, bleu4, early_bleu1, early_bleu4]
compare_on: early_bleu4
figures: [effects, curves]
note: The teacher is the vanilla run of the same seed.
rows:
  - {name: Vanilla}
  - {name: Word loss, use: word_loss}
  - {name: Word soft loss, use: word_soft_loss}
  - {name: Sentence loss, use: sentence_loss}
  - name: Sentence soft loss
    use: sentence_soft_loss
    note: Sentences are weighted by the per-token geometric mean of the teacher's probability; the paper's product collapses on the shortest.
claims:  # the paper plots BLEU-1 for words, and BLEU-4 for sentences
  - {claim: Hard word loss learns faster early, row: Word loss, metric: early_bleu1}
  - {claim: Soft word loss learns faster early, row: Word soft loss, metric: early_bleu1}
  - {claim: Hard sentence loss learns faster early, row: Sentence loss}
  - {claim: Soft sentence loss learns faster early, row: Sentence soft loss}
  - {claim: Soft beats hard for words, row: Word soft loss, against: Word loss, metric: bleu4}
  - {claim: Soft beats hard for sentences, row: Sentence soft loss, against: Sentence loss, metric: bleu4}
