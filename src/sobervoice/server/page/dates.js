// Calendar days as YYYY-MM-DD, in the browser's time zone.

/** Return the day of a timestamp in milliseconds. A future timestamp comes from a wrong clock and counts as today. */
export function getLocalDay(timestampMs) {
  const date = new Date(Math.min(timestampMs, Date.now()));
  return new Date(Date.UTC(date.getFullYear(), date.getMonth(), date.getDate())).toISOString().slice(0, 10);
}

/** Format a day in the user's locale. A date without a time is parsed as UTC, so it is also formatted as UTC. */
export const formatDay = (day) => new Date(day).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });
