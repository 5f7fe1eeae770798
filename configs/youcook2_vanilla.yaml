base: youcook2_mart
model: vanilla
video_slots: 102
