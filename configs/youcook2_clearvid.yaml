base: youcook2_vltint
noise: ramp
dropout_ramp: true
mish: true
