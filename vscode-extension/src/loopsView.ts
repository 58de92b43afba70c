/** The workspace's loops, in the server's order: by measured time, or else by estimated work. */
import * as fs from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Ask, Loop, Scan } from "./protocol";
import { OPEN_LOOP } from "./reportPanel";

const VIEW = "kernlift.loops";
/** So that the files of one save, or of one checkout, cost one scan. */
const SETTLING_MS = 300;
const FLAG_FILE = /\/(compile_commands\.json|compile_flags\.txt|kernlift-build\.json)$/;
const CODE_FILE = /\.(c|h|java)$/;

const LOOKS = {
  extracted: ["rocket", "charts.green"],
  block: ["layers", "charts.blue"],
  parallel: ["pass", "charts.green"],
  checked: ["shield", "charts.green"],
  dependent: ["link", "disabledForeground"],
  unsupported: ["circle-slash", "disabledForeground"],
} as const;

class Node extends vscode.TreeItem {
  constructor(
    label: string,
    icon: vscode.ThemeIcon,
    readonly children: Node[] = [],
  ) {
    super(label, children.length > 0 ? vscode.TreeItemCollapsibleState.Collapsed : undefined);
    this.iconPath = icon;
  }
}

/** `inner` gives the loops that would move with one. */
function loopNode(loop: Loop, inner: (outer: Loop) => Loop[]): Node {
  const kind = loop.isExtracted ? "extracted" : loop.block ? "block" : loop.verdict;
  const [icon, colour] = LOOKS[kind];
  const advice = loop.block ? loop.shortfalls : loop.advice ? [loop.advice] : [];
  const notes = advice.map((text) => new Node(text, new vscode.ThemeIcon("lightbulb")));
  const share = loop.share === null || loop.share < 0.005 ? "" : `${(100 * loop.share).toFixed(0)}% `;
  const children = [...notes, ...inner(loop).map((nested) => loopNode(nested, inner))];
  const node = new Node(share + loop.function, new vscode.ThemeIcon(icon, new vscode.ThemeColor(colour)), children);
  const [file, line] = [vscode.Uri.parse(loop.uri), String(loop.line)];
  const verdict = loop.isExtracted ? kind : `${kind}: ${loop.block ?? loop.reason}`;
  return Object.assign(node, {
    description: `${path.posix.basename(file.path)}:${line} ${verdict}`,
    tooltip: [`${vscode.workspace.asRelativePath(file)}:${line}`, verdict, ...advice].join("\n"),
    command: { title: "Open", command: OPEN_LOOP, arguments: [loop.uri, loop.line] },
  });
}

function tree(loops: Loop[]): Node[] {
  const key = (uri: string, line: number | null): string => `${uri}:${String(line)}`;
  const nested = new Map<string, Loop[]>();
  for (const loop of loops.filter(({ within }) => within !== null)) {
    nested.set(key(loop.uri, loop.within), [...(nested.get(key(loop.uri, loop.within)) ?? []), loop]);
  }
  // Two loops may begin on one line.
  const inner = ({ uri, line, within }: Loop): Loop[] => (within === null ? (nested.get(key(uri, line)) ?? []) : []);
  const outermost = loops.filter(({ within }) => within === null);
  const nodes = (trivial: boolean): Node[] =>
    outermost.filter(({ isTrivial }) => isTrivial === trivial).map((loop) => loopNode(loop, inner));
  const trivial = nodes(true);
  const label = `${String(trivial.length)} trivial loop${trivial.length === 1 ? "" : "s"}`;
  return [...nodes(false), ...(trivial.length > 0 ? [new Node(label, new vscode.ThemeIcon("fold"), trivial)] : [])];
}

export class LoopsView implements vscode.TreeDataProvider<Node>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly view = vscode.window.createTreeView(VIEW, { treeDataProvider: this });
  private readonly watcher = vscode.workspace.createFileSystemWatcher("**/*");
  private timer: NodeJS.Timeout | undefined;
  /** Whether the next scan may keep what was found in files that have not changed. */
  private mayReuse = false;
  private loops: Loop[] = [];

  constructor(
    private readonly ask: Ask,
    private readonly output: vscode.LogOutputChannel,
  ) {
    for (const event of [this.watcher.onDidCreate, this.watcher.onDidChange, this.watcher.onDidDelete]) {
      event(this.notice.bind(this));
    }
  }

  /** VS Code asks for the rows only while the view is in sight, so nothing is scanned until then. */
  refresh(mayReuse: boolean): void {
    this.mayReuse &&= mayReuse;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.changed.fire(undefined);
    }, SETTLING_MS);
  }

  async getChildren(parent?: Node): Promise<Node[]> {
    if (parent) {
      return parent.children;
    }
    const asked = this.ask<Scan>("kernlift.scan", { reuse: this.mayReuse });
    this.mayReuse = true;
    const { loops, errors } = await asked.catch((error: unknown): Scan => ({ loops: [], errors: [String(error)] }));
    for (const error of errors) {
      this.output.warn(error);
    }
    this.loops = loops;
    this.view.description = loops.some(({ share }) => share) ? "by measured time" : "by estimated work";
    this.view.message = errors.length > 0 ? "Not everything was scanned: see kernlift: Show Log." : undefined;
    return tree(loops);
  }

  getTreeItem(node: Node): vscode.TreeItem {
    return node;
  }

  dispose(): void {
    clearTimeout(this.timer);
    vscode.Disposable.from(this.view, this.watcher, this.changed).dispose();
  }

  /** A folder that comes or goes may be reported without its files. */
  private async notice(changed: vscode.Uri): Promise<void> {
    const inside = `${changed.path}/`;
    const hadLoops = (): boolean => this.loops.some(({ uri }) => vscode.Uri.parse(uri).path.startsWith(inside));
    const isFolder = async (): Promise<boolean> =>
      (await fs.stat(changed.fsPath).catch(() => undefined))?.isDirectory() === true;
    const hasFlags = FLAG_FILE.test(changed.path);
    if (hasFlags || CODE_FILE.test(changed.path) || hadLoops() || (await isFolder())) {
      this.refresh(!hasFlags);
    }
  }
}
