# What all systems share on YouCook2 from speech: the rows of hashed spoken words as the only input, one size, one
# budget, and plain greedy decoding. As it stands it is VLTinT, with no attention to single words and no copying.
base: youcook2_speech_vltint
model: vltint
video_slots: 10
dropout: 0.1
repeat_penalty: 0
length_pull: 0
usual_words: 0
