"""From a frame to poses: propose, refine, verify, track."""
