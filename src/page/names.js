"use strict";
// Function names, for the page and the SVG: shortened as src/base/name.c does it, and sought.

const OPERATORS = String.raw`operator(?:<=>|<<|>>|->|<|>|\(\))|->`;
const ONLY_A_NAME = /^\[(?!\^)(?=.*(?:[a-z]{3}|\+0x))[^[\]]*\]$|^(?!.*\|).*\w\(\)|…/;
const SCOPE_END = /(?:::|\.(?!cold|(?:constprop|isra|part|llvm)\.))(?=[A-Za-z_~])/g;

/** What follows no name is itself one: <module>, <T as Trait>, (anonymous namespace), main.(*T).
 * @param {string} name @param {string} pair of brackets */
function foldBrackets(name, pair) {
  let [folded, copied, depth, opened, named] = ["", 0, 0, 0, -2];
  for (const { 0: sign, index = 0 } of name.matchAll(new RegExp(`${OPERATORS}|[${pair}]`, "g"))) {
    const before = name.charAt(index - 1);
    if (sign.length > 1) {
      named = index + sign.length;
    } else if (sign === pair[0] && depth) {
      depth++;
    } else if (sign === pair[0]) {
      if (/[\w>]/.test(before) || index === named + Number(before === " ")) [depth, opened] = [1, index];
    } else if (depth && !--depth && index > opened + 1) {
      folded += `${name.slice(copied, opened + 1)}…`;
      copied = index;
    }
  }
  return folded + name.slice(copied);
}

/** @param {string} name */
function methodOf(name) {
  return name.startsWith("[") ? name : name.split(SCOPE_END).pop() || "";
}

/** Template arguments go first, then parameters, then scopes.
 * @param {string} name @param {number} letters at least 3 */
function fitName(name, letters) {
  for (const pair of ["<>", "()"]) if (name.length > letters) name = foldBrackets(name, pair);
  if (name.length <= letters) return name;
  const method = [...methodOf(name)];
  if (method.length < letters) return `…${[...name].slice(1 - letters).join("")}`;
  return `${method.slice(0, letters - 1).join("")}…`;
}

/** How one of several functions of a name is spelt, and sought.
 * @param {string} name @param {string} origin */
function withOrigin(name, origin) {
  return `${name} [${origin}]`;
}

/** @param {string} name @param {string[]} pieces */
function hasInOrder(name, pieces) {
  let at = 0;
  return pieces.every((piece) => {
    const found = name.indexOf(piece, at);
    at = found + piece.length;
    return found >= 0;
  });
}

/**
 * Which of the names a search finds. Text that some name has is taken as it stands, with an ellipsis
 * for what was left out. So is what only a name would be, such as [unknown], and what is no expression.
 * @param {string[]} names @param {string} text
 */
function findNames(names, text) {
  const anyCase = !/[A-Z]/.test(text);
  /** @param {string} each */
  const fold = (each) => (anyCase ? each.toLowerCase() : each);
  const pieces = fold(text.trim() || text).split("…");
  const found = names.map((name) => hasInOrder(fold(name), pieces));
  const isText = found.includes(true) || ONLY_A_NAME.test(text);
  const test = isText ? null : compileRegex(text, anyCase ? "i" : "");
  return test ? names.map((name) => test(name)) : found;
}
