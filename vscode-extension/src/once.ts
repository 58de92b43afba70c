/** The second click of a double click comes within this time of the first. */
const DOUBLE_CLICK_MS = 1000;

const recent = new Set<string>();

/** Runs `work`, unless the same `command` has only just come. The server would refuse it, with an error. */
export async function once<Result>(command: unknown[], work: () => Promise<Result>): Promise<Result | undefined> {
  const key = JSON.stringify(command);
  if (recent.has(key)) {
    return undefined;
  }
  recent.add(key);
  setTimeout(() => recent.delete(key), DOUBLE_CLICK_MS);
  return work();
}
