# Each rate is the one that its system chose in youcook2_speech_systems_tuning.yaml.
title: "YouCook2 from speech: every system, with one input, scorer and budget"
config: youcook2_speech_plain
baseline: VLTinT
metrics: [cider_mart, bleu4_mart, meteor_mart, rouge_l_mart, div2, re4, parameters, cpu_minutes, minutes]
figures: [effects]
note: >-
  All rows are small and undertrained, so this table ranks no systems. Unless their note says otherwise, they read bags of spoken words and decode greedily.
  Minutes by the clock depend on the processor and its other work, so compare processor minutes.
rows:
  - {name: Vanilla Transformer, set: {model: vanilla, unlikelihood: 0, lr: 0.002}}
  - {name: Transformer-XL, set: {model: xl, unlikelihood: 0, lr: 0.005}}
  - {name: Transformer-XLRG, set: {model: xlrg, unlikelihood: 0, lr: 0.005}}
  - {name: MART, set: {model: mart, unlikelihood: 0, lr: 0.005}}
  - {name: Adv-inf's generator, set: &adv_inf {model: adv_inf, context_epochs: 2, lr: 0.005}}
  - name: Adv-inf
    set: {<<: *adv_inf, second_stage: discriminators, second_epochs: 2, second_lr: 0.005, beam: 100}
    note: Without object features or hard negatives. Discriminators, trained for two more epochs, choose among 100 draws.
  - {name: GVD, set: {model: gvd, video_slots: 53, lr: 0.005}, note: Without regions.}
  - {name: PDVC, set: {model: pdvc, video_slots: 32, lr: 0.005}, note: With given events.}
  - name: Memory Transformer
    set: {model: memory_transformer, video_slots: 53, unlikelihood: 1, max_length: 150, lr: 0.005}
    note: Without self-critical training. It is given no event times.
  - {name: VLTinT, set: {lr: 0.005}, note: &reduced "Without people, scene words or the VL loss."}
  - {name: CLearViD, use: [noise, dropout, mish], set: {lr: 0.002}, note: *reduced}
  - name: VLTinT with copying
    config: youcook2_speech_vltint
    note: &help >-
      Attends to single words and copies them, has two decoding penalties, and was tuned more, to another dropout and
      learning rate. Without people or the VL loss.
  - {name: CLearViD with copying, config: youcook2_speech_vltint, use: [noise, dropout, mish], note: *help}
claims:  # none that one system beats another, as all are undertrained
  - {claim: Adv-inf's discriminators reduce repetition, row: Adv-inf, against: Adv-inf's generator, metric: re4, expect: lower}
  - {claim: The tuned model with copying beats plain VLTinT, row: VLTinT with copying}
