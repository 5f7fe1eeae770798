# CLearViD: VLTinT with the noise ramp, the dropout ramp and Mish.
base: activitynet_vltint
noise: ramp
dropout_ramp: true
mish: true
