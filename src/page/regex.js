// Regular expressions that cannot hang. The browser's own matcher backtracks, so that (.*::)*put takes
// years on a long name. This one follows all ways at once, and leaves the browser single letters.

const MOST_STATES = 5000;
const REGEX_TOKEN =
  /\((?:\?(?:<?[=!]|<\w+>|:))?|\[(?:\\.|[^\]\\])*\]|\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|c[a-zA-Z]|.)|(?:[*+?]|\{\d+,?\d*\})\??|./gs;
const REPEAT = /^(?:([*+?])|\{(\d+)(,?)(\d*)\})/;

/** @typedef {(next: RegexState) => RegexState} RegexPart makes the states that lead to `next` */

class RegexBuilder {
  /** @param {string[]} tokens of a valid expression @param {string} flags */
  constructor(tokens, flags) {
    this.tokens = tokens;
    this.flags = flags;
    this.states = 0;
  }

  /** @param {RegexState[]} next @param {RegexState["holds"]} [holds] @returns {RegexState} */
  state(next, holds = null, takesLetter = false) {
    if (++this.states > MOST_STATES) throw new RangeError("too many repeats");
    return { next, holds, takesLetter, visit: 0 };
  }

  /** Up to the end of the group.
   * @returns {RegexPart} */
  choice() {
    /** @type {RegexPart[][]} */
    const branches = [[]];
    for (let token; (token = this.tokens.shift()) && token !== ")"; ) {
      if (token === "|") branches.push([]);
      else branches[branches.length - 1].push(this.repeated(this.atom(token)));
    }
    return (next) => this.state(branches.map((parts) => parts.reduceRight((to, part) => part(to), next)));
  }

  /** @param {string} token @returns {RegexPart} */
  atom(token) {
    if (/^\\[1-9k]/.test(token)) throw new RangeError("a back-reference");
    if (/^\(.*[=!]$/.test(token)) return this.lookaround(token);
    if (token.startsWith("(")) return this.choice();
    const native = new RegExp(token, `${this.flags}y`);
    const takesLetter = !/^(?:[$^]|\\[bB])$/.test(token);
    /** @type {boolean[]} by letter */
    const known = [];
    /** @param {string} text @param {number} at */
    const ask = (text, at) => {
      native.lastIndex = at;
      return native.test(text);
    };
    /** @type {typeof ask} */
    const recall = (text, at) =>
      at < text.length && (known[text.charCodeAt(at)] ?? (known[text.charCodeAt(at)] = ask(text, at)));
    return (next) => this.state([next], takesLetter ? recall : ask, takesLetter);
  }

  /** Each position of a name is worked out once, or nested ones would multiply.
   * @param {string} token @returns {RegexPart} */
  lookaround(token) {
    const behind = token.includes("<");
    /** @type {string | null} */
    let name = null;
    /** @type {boolean[]} by position */
    let known = [];
    /** Notes the end of a match, and goes on to find the others.
     * @param {string} _ @param {number} at */
    const note = (_, at) => !(known[at] = true);
    const inner = this.choice()(this.state([], behind ? note : null));
    return (next) =>
      this.state([next], (text, at) => {
        if (text !== name) {
          [name, known] = [text, []];
          if (behind) reachesEnd(inner, text, 0, text.length);
        }
        known[at] = known[at] ?? (!behind && reachesEnd(inner, text, at, at));
        return known[at] === token.endsWith("=");
      });
  }

  /** @param {RegexPart} part @returns {RegexPart} */
  repeated(part) {
    const [repeat, sign, from, comma, to] = REPEAT.exec(this.tokens[0] || "") || [];
    if (!repeat) return part;
    this.tokens.shift();
    const least = Number(sign ? sign === "+" : from);
    const most = sign === "?" ? 1 : sign || (comma && !to) ? Infinity : Number(to || from);
    return (next) => {
      let first = this.state([next]);
      if (most === Infinity) first.next.push(part(first));
      else for (let i = least; i < most; i++) first = this.state([part(first), next]);
      for (let i = 0; i < least; i++) first = part(first);
      return first;
    };
  }
}

let regexVisits = 0;

/** Whether a match begins at one of the positions from `first` to `last`.
 * @param {RegexState} start @param {string} text @param {number} first @param {number} last */
function reachesEnd(start, text, first, last) {
  /** @type {RegexState[][]} */
  let [now, later] = [[], []];
  for (let at = first; at <= last || now.length; at++, [now, later] = [later, now]) {
    const visit = ++regexVisits;
    if (at <= last) now.push(start);
    for (let each; (each = now.pop()); ) {
      if (each.visit === visit) continue;
      each.visit = visit;
      if (each.holds && !each.holds(text, at)) continue;
      if (!each.next.length) return true;
      for (const next of each.next) (each.takesLetter ? later : now).push(next);
    }
  }
  return false;
}

/** A test of names, or null for what is no expression, has a back-reference, or is too large.
 * @param {string} source @param {string} flags @returns {((name: string) => boolean) | null} */
function compileRegex(source, flags) {
  try {
    const native = new RegExp(source, flags);
    const tokens = source.match(REGEX_TOKEN) || [];
    if (!tokens.some((token) => token.startsWith("(") || REPEAT.test(token)))
      return (name) => native.test(name);
    const builder = new RegexBuilder(tokens, flags);
    const start = builder.choice()(builder.state([]));
    return (name) => reachesEnd(start, name, 0, name.length);
  } catch (mistake) {
    return null;
  }
}
