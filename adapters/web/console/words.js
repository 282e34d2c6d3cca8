// Words are written in both languages where they are used. Times and numbers follow the language.

export const language = localStorage.getItem("language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");
export const t = (en, zh) => (language === "zh" ? zh : en);

const locale = navigator.language.startsWith(language) ? navigator.language : language;
const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
  ["second", 1000],
];

const MOMENT = new Intl.DateTimeFormat(locale, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  timeZoneName: "short",
});

export const moment = (ms) => (Math.abs(ms) < 8e15 ? MOMENT.format(ms) : "");
export const day = (iso) => new Date(`${iso}T00:00`).toLocaleDateString(locale, { month: "short", day: "numeric" });
export const count = (number) => number.toLocaleString(locale, { notation: "compact", maximumFractionDigits: 1 });

export function size(bytes) {
  const [unit, factor] = bytes < 1000 ? ["B", 1] : bytes < 1e6 ? ["kB", 1e3] : bytes < 1e9 ? ["MB", 1e6] : ["GB", 1e9];
  return `${(bytes / factor).toLocaleString(locale, { maximumFractionDigits: 1 })} ${unit}`;
}

export function duration(ms) {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? UNITS.at(-1);
  return Math.max(0, Math.floor(ms / size)).toLocaleString(locale, { style: "unit", unit, unitDisplay: "short" });
}
