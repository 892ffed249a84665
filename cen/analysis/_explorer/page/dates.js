// A date is a number of years, as in Python.

const [DAY, YEAR] = [864e5, 365.2425 * 864e5];
const moment = (years) => new Date(Math.round(((years - 1970) * YEAR) / 1000) * 1000);

export const yearsOf = (milliseconds) => 1970 + milliseconds / YEAR;
export const isoOf = (years) => moment(years).toISOString().slice(0, 19);
export const dayOf = (years) => isoOf(years).slice(0, 10);

export function seasonOf(years, kind) {
  const at = moment(years);
  if (kind === "hour") return (((at % DAY) + DAY) % DAY) / 36e5;
  if (kind === "day of week") return at.getUTCDay() || 7;
  return Math.floor((at - Date.UTC(at.getUTCFullYear(), 0, 1)) / DAY) + 1;
}
