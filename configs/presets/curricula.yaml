# Named overrides, for a table row's `use` and for `sweep.py --compare`.
concreteness: {difficulty: concreteness}
norms: {difficulty: norms}
reversed: {difficulty: concreteness, reverse: true}
random: {difficulty: random}
word_loss: {difficulty: loss}
word_soft_loss: {difficulty: loss, selection: soft}
sentence_loss: {difficulty: loss, level: sentence}
sentence_soft_loss: {difficulty: loss, level: sentence, selection: soft}
self_paced: {difficulty: self_paced}
linear: {pacing: linear}  # the two pacings go with a difficulty, as in concreteness+linear
root: {pacing: root}
noise: {noise: ramp}
fixed_noise: {noise: fixed}
dropout: {dropout_ramp: true}
mish: {mish: true}
