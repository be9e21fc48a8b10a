// The reader's time zone: writing instants, and placing an axis's ticks.

const MINUTE = 60e3, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const STEPS = [1e3, 2e3, 5e3, 10e3, 30e3, MINUTE, 2 * MINUTE, 5 * MINUTE, 15 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 2 * DAY, 7 * DAY, 30 * DAY, 365 * DAY];

export const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
export let zone;
let format;

export function setZone(name) {
  try {
    // Swedish writes dates as ISO 8601 does.
    format = new Intl.DateTimeFormat("sv-SE", { timeZone: name, dateStyle: "short", timeStyle: "medium" });
    zone = name;
  } catch {
    setZone("UTC");
  }
}

const offsetAt = (at) => Date.parse(`${format.format(at).replace(" ", "T")}Z`) - Math.floor(at / 1000) * 1000;

/** Like " +01:00" in the hour that the clocks repeat, and otherwise empty. */
function whichOfTwo(at) {
  const back = offsetAt(at - 2 * HOUR) - offsetAt(at + 2 * HOUR);
  if (back <= 0 || ![at - back, at + back].some((other) => format.format(other) === format.format(at))) return "";
  return ` ${offsetAt(at) < 0 ? "-" : "+"}${new Date(Math.abs(offsetAt(at))).toISOString().slice(11, 16)}`;
}

export const local = (at) => format.format(at) + whichOfTwo(at);

/** The instants and labels of the ticks for a window that is this many pixels wide. */
export function ticks(since, until, width) {
  const step = STEPS.find((each) => (each * width) / (until - since) > 110) ?? STEPS.at(-1);
  const offset = offsetAt(since), found = [];
  let day;
  for (let wall = Math.floor((since + offset) / step) * step; wall - offset < until + HOUR; wall += step) {
    // Up to an hour, ticks are evenly spaced. Longer steps keep to the clock on the wall when it changes.
    const at = wall - (step > HOUR ? offsetAt(wall - offsetAt(wall - offset)) : offset);
    if (at < since || at >= until) continue;
    const [date, clock] = format.format(at).split(" ");
    const time = (step < MINUTE ? clock : clock.slice(0, 5)) + whichOfTwo(at);
    found.push([at, step >= DAY ? new Date(wall).toISOString().slice(0, 10) : date === day ? time : `${date.slice(5)} ${time}`]);
    day = date;
  }
  return found;
}
