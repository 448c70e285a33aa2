// Sizes: working out symbolic ones, and writing numbers for people.

const TOKEN = /\d+|\/\/|[A-Za-z_]\w*|\S/g;

// The value of a number, or of one of the engine's expressions; NaN where it depends on data.
function evaluate(size, symbols) {
  if (typeof size !== "string") return size ?? NaN;
  const tokens = size.match(TOKEN);
  let at = 0;
  const take = (token) => tokens[at] === token && ++at;
  function factor() {
    if (take("-")) return -factor();
    const name = tokens[at] === "(" ? "" : tokens[at++];
    if (!take("(")) return /^\d/.test(name) ? Number(name) : (symbols.get(name) ?? NaN);
    const operands = [sum()];
    while (take(",")) operands.push(sum());
    take(")");
    return name === "min" ? Math.min(...operands) : Math.max(...operands);
  }
  function product() {
    for (let value = factor();;) {
      if (take("*"))
        value *= factor();
      else if (take("//"))
        value = Math.floor(value / factor());
      else
        return value;
    }
  }
  function sum() {
    for (let value = product();;) {
      if (take("+"))
        value += product();
      else if (take("-"))
        value -= product();
      else
        return value;
    }
  }
  return sum();
}

// ["batch", "max(H, 2)"] of "float32[batch,max(H, 2)]". No space follows a comma between axes.
const axesOf = (type) => type.match(/^\w+\[(.+)\]$/)?.[1].split(/,(?! )/) ?? [];

// "1×3×H×W" for the usual float32, else "int64 1×128".
function showShape(type) {
  const [, dtype] = type.match(/^(\w+)\[.+\]$/) ?? [];
  if (!dtype || type.endsWith("[...]")) return type;
  const axes = axesOf(type).map((axis) => (/ [-+*/]/.test(axis) ? `(${axis})` : axis));
  return (dtype === "float32" ? "" : `${dtype} `) + axes.join("×");
}

function scaled(number, units) {
  if (!Number.isFinite(number)) return "?";
  let unit = 0;
  for (; Math.abs(number) >= 999.5 && unit + 1 < units.length; unit++) number /= 1000;
  return (Math.abs(number) < 1 ? +number.toFixed(2) : +number.toPrecision(3)) + units[unit];
}

const showCount = (count) => scaled(count, ["", " k", " M", " G", " T", " P"]);
const showBytes = (bytes) => scaled(bytes, [" B", " kB", " MB", " GB", " TB", " PB"]);
const showTime = (seconds) => scaled(seconds * 1e6, [" µs", " ms", " s"]);
const showShare = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const showWhole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${showWhole(count)} ${noun}${count === 1 ? "" : "s"}`;

const sumOf = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
// NaN counts for nothing.
const mostOf = (items, amount) =>
    items.reduce((most, item) => Math.max(most, amount(item) || 0), 0);
