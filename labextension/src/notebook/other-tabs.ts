/** In Notebook 7 each notebook has a browser tab of its own. This asks that tab to show a cell. */

const ANSWER_MS = 700;
const OPENING_MS = 60_000;

type Message = { kind: 'show' | 'shown'; id: string } | { kind: 'opened' };

export class OtherTabs {
  private channel: BroadcastChannel;
  private wanted: { id: string; until: number; answer(isShown: boolean): void } | null = null;
  private showHere: (id: string) => boolean = () => false;

  constructor(baseUrl: string) {
    this.channel = new BroadcastChannel(`jupyter-kerneldoctor:${baseUrl}`);
    this.channel.onmessage = ({ data }: MessageEvent<Message>) => this.receive(data);
  }

  /** `showHere` goes to an incident's cell, or returns false if this tab has not its notebook. */
  open(showHere: (id: string) => boolean): void {
    this.showHere = showHere;
    this.post({ kind: 'opened' });
  }

  /** Whether a tab has shown it. If none has, a tab that opens in the next minute will. */
  show(id: string): Promise<boolean> {
    return new Promise(answer => {
      this.wanted = { id, until: Date.now() + OPENING_MS, answer };
      this.post({ kind: 'show', id });
      window.setTimeout(() => answer(false), ANSWER_MS);
    });
  }

  private receive(message: Message): void {
    const { wanted } = this;
    if (message.kind === 'show' && this.showHere(message.id)) {
      this.post({ kind: 'shown', id: message.id });
    } else if (message.kind === 'shown' && message.id === wanted?.id) {
      wanted.answer(true);
      this.wanted = null;
    } else if (message.kind === 'opened' && wanted && Date.now() < wanted.until) {
      this.post({ kind: 'show', id: wanted.id });
    }
  }

  private post(message: Message): void {
    this.channel.postMessage(message);
  }
}
