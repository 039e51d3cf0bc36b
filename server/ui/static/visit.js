// Remembers when the page was last looked at. A cookie lasts from one run of the command to the
// next, where the page's own storage would change with the port.

const YEAR = 365 * 86400;

let key;
let lastVisit = Infinity;
let lastLook;

/** Notes that the page shows these folders now. */
export function noteVisit(folders) {
  if (!key) {
    const hash = [...folders.join("\n")].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) >>> 0, 0);
    key = `casgate-seen-${hash}=`;
    const cookie = document.cookie.split("; ").find((each) => each.startsWith(key));
    lastVisit = Number(cookie?.slice(key.length)) || Infinity;
  }
  if (document.hidden) return;
  lastLook = Date.now();
  document.cookie = `${key}${lastLook}; max-age=${YEAR}; samesite=strict`;
}

export const isNew = (iso) => Date.parse(iso) > lastVisit;

document.addEventListener("visibilitychange", () => {
  if (document.hidden) lastVisit = lastLook ?? lastVisit;
});
