# own_videos on 850 clips of MSR-VTT. docs/data.md describes them.
base: own_videos
data: data/msrvtt
