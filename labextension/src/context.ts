import type { JupyterFrontEnd } from '@jupyterlab/application';
import type { TranslationBundle } from '@jupyterlab/translation';

import type { Documents } from './model/documents';
import type { LiveKernels } from './model/live';
import type { Places } from './model/places';
import type { OtherTabs } from './notebook/other-tabs';
import type { Restores } from './rescue/restores';
import type { Feed } from './server/feed';
import type { Settings } from './settings';

/** What every part of the extension is given. */
export interface Context {
  app: JupyterFrontEnd;
  documents: Documents;
  feed: Feed;
  live: LiveKernels;
  otherTabs: OtherTabs;
  places: Places;
  restores: Restores;
  settings: Settings;
  trans: TranslationBundle;
}
