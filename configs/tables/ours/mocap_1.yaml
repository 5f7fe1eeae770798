title: "Table I on motion capture"
base: concreteness_1
config: mocap_vanilla
quotes: null
note: The captions are templates that a program filled from the clips' action labels, with random chatter.
