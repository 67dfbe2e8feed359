// Times the TypeScript client for `benchmarks.canary`, and prints each round's CPU microseconds by label.
import { json } from "node:stream/consumers";
import { Client } from "../typescript/dist/index.js";

const CALLS = 2000;

const { labels, users, rounds, post } = await json(process.stdin);
const ondol = new Client();

async function time(label, keys) {
  const before = process.cpuUsage();
  for (let n = 0; n < CALLS; n++) await ondol.render("big", { post }, { label, stickyKey: keys[n % 100] });
  const { user, system } = process.cpuUsage(before);
  return (user + system) / CALLS;
}

const rows = {};
for (const [name, keys] of Object.entries({ "TypeScript client": [], "with a sticky key": users })) {
  rows[name] = [];
  for (let round = 0; round < rounds; round++) {
    const times = [];
    for (const at of round % 2 ? [1, 0] : [0, 1]) times[at] = await time(labels[at], keys);
    rows[name].push(times);
  }
}
console.log(JSON.stringify(rows));
