# Forty radios on 100 ms clocks track changing readings, through bursts of loss and a slow node.
B: 1s
graph: {kind: geometric, n: 40, radius: 0.28, features: 1}
model: {kind: eignn, gamma: 0.7}
timing:
  tick: 20ms
  clock: 100ms
  phase: {kind: uniform, low: 0, high: 80ms}
  delay: {kind: attribute, name: distance, scale: 200, unit: ms}
  loss: 0.1
  faults:
    - {kind: burst_loss, burst: 200ms, calm: 1s, start: 2s, end: 8s}
    - {kind: straggler, nodes: [5], factor: 4, start: 4s, end: 7s}
inputs:
  - {time: 5s, node: 3, features: 3}
  - {time: 6s, node: 17, features: -2.5}
  - {time: 7.5s, node: 3, features: 0}
  - {time: 9s, node: 29, features: 2}
stop: {tolerance: 1e-3, ticks: 1min}
expect:
  status: converged
  tracking: {changes: 4, mean_error: {max: 0.4}, max_error: {min: 0.3}}
