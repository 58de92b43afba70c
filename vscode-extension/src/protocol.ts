/** The arguments and results of the server's commands. Files are named by URI. */
import * as vscode from "vscode";
import type { Range } from "vscode-languageclient/node";

export const LANGUAGES: readonly string[] = ["c", "java"];

export type Target = "cuda" | "opencl";

/** Says which loop a command is about. */
export interface Order {
  uri: string;
  range: Range;
  /** Of the text that `range` is in. */
  version?: number;
  target?: Target | null;
  name?: string | null;
  /** Whether each loop in `range`, or in the function around an empty one, is to get a kernel. */
  each?: boolean;
}

/** How to build and run a program. */
export interface Commands {
  /** Where both shell commands are to run. */
  folder: string;
  build: string;
  run: string;
  /** What they are known to lack. */
  warning: string | null;
  /** The full text on how to build and run. */
  advice: string;
}

export interface Extraction {
  kernel: string;
  source: string;
}

/** The result of a command that may have changed files. */
export interface Done {
  files?: string[];
  extraction?: Extraction | null;
  /** The source whose program has to be built otherwise than before, and how. */
  source?: string | null;
  commands?: Commands | null;
  /** The server shows it, unless there are commands. */
  message?: string | null;
}

/** A file as a change would leave it. */
export interface Proposed {
  uri: string;
  text: string;
  isNew: boolean;
}

/** The result of a command that runs the user's build or program. */
export interface Answer {
  message: string;
  isFailure: boolean;
  /** A page of HTML. */
  report: string | null;
  changes: Proposed[];
  /** Those to save. */
  files: string[];
  /** To be run in a terminal. */
  script: string | null;
}

export interface Share {
  /** Counted from 1. */
  line: number;
  share: number;
}

/** What the server asks for in the notification `kernlift/chore`. */
export interface Chore {
  action: "save" | "saveIfUndone" | "close";
  uri: string;
}

export interface Preview {
  name: string;
  refused: string[];
  /** The source, then the files to create, beginning with the kernel. */
  files: { uri: string; text: string }[];
}

export interface Loop {
  uri: string;
  /** Counted from 1. */
  line: number;
  function: string;
  verdict: "parallel" | "checked" | "dependent" | "unsupported";
  reason: string;
  advice?: string;
  /** What becomes of it as a block, and what then stays on the host. */
  block: string | null;
  shortfalls: string[];
  isExtracted: boolean;
  /** The line of the loop around it that moves as a whole. */
  within: number | null;
  /** Of the time, from 0 to 1, if its program has been profiled. */
  share: number | null;
  isTrivial: boolean;
}

export interface Scan {
  loops: Loop[];
  errors: string[];
}

/** Runs a command of the server, and does nothing with its result. */
export type Ask = <Result>(command: string, argument: unknown) => Promise<Result>;

/** The order for the active editor's selection. */
export function selectedOrder(): Order {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !LANGUAGES.includes(editor.document.languageId) || editor.document.uri.scheme !== "file") {
    throw new Error("Put the cursor in a loop of a C or Java file that has been saved.");
  }
  const plain = ({ line, character }: vscode.Position): Range["start"] => ({ line, character });
  const range = { start: plain(editor.selection.start), end: plain(editor.selection.end) };
  return { uri: editor.document.uri.toString(), range, version: editor.document.version };
}
