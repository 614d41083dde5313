// One-pass dynamic time warping of a segment against each sitting's templates: step 3b of formulas.md.
import { sum } from "./statistics.js";

/**
 * Return the runs of the best path, each as its `queryStart` and the `referenceIndices` of its frames.
 * `costs[i][j]` pairs query frame i with `frames[j]`, relative to leaving it unmatched.
 */
export function findAlignedRuns(costs, frames, config) {
  const { warp_cost, match_cost, partial_cost, edge_frames } = config;
  const queryLength = costs.length;
  const getEntryCost = (i, j) => (frames[j].isStart ? 0 : i < edge_frames ? partial_cost : Infinity);
  const getExitCost = (i, j) => (frames[j].isEnd ? 0 : i >= queryLength - edge_frames ? partial_cost : Infinity);

  const pathCosts = []; // The best cost of a path whose current run ends at (i, j).
  const outsideCosts = [0]; // The best cost of a path that is outside any run before query frame i.
  const getStepCost = (i, j, step) => (pathCosts[i - 1]?.[j - step] ?? Infinity) + (step === 1 ? 0 : warp_cost);
  const getStartCost = (i, j) => outsideCosts[i] + match_cost + getEntryCost(i, j);
  const getEndCosts = (i) => pathCosts[i].map((cost, j) => cost + getExitCost(i, j));
  for (const [i, row] of costs.entries()) {
    pathCosts[i] = row.map((cost, j) => {
      return cost + Math.min(getStepCost(i, j, 0), getStepCost(i, j, 1), getStepCost(i, j, 2), getStartCost(i, j));
    });
    outsideCosts[i + 1] = Math.min(outsideCosts[i], ...getEndCosts(i));
  }

  const runs = [];
  let end = queryLength;
  while (outsideCosts[end] < 0) {
    let i = outsideCosts.indexOf(outsideCosts[end]) - 1; // Later frames are unmatched.
    let j = findMinIndex(getEndCosts(i));
    const referenceIndices = [j];
    for (; i > 0; i--) {
      const stepCosts = [0, 1, 2].map((step) => getStepCost(i, j, step));
      if (getStartCost(i, j) < Math.min(...stepCosts)) break;
      j -= findMinIndex(stepCosts);
      referenceIndices.unshift(j);
    }
    runs.push({ queryStart: i, referenceIndices });
    end = i;
  }
  return runs;
}

/** Return the similarity that a query frame must exceed to be worth matching, from its `similarities` to all frames. */
export function computeGarbageSimilarity(similarities, { garbage_stds }) {
  const mean = sum(similarities) / similarities.length;
  const variance = sum(similarities.map((similarity) => (similarity - mean) ** 2)) / similarities.length;
  return mean + garbage_stds * Math.sqrt(variance);
}

const findMinIndex = (values) => values.indexOf(Math.min(...values));
