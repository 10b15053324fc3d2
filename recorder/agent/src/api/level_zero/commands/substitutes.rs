//! Answers the program's queries for the timestamps of a relayed event.
//!
//! A barrier has signalled such an event, and the command's own times are in its substitute. The
//! program's event is asked first, so the program waits and fails exactly as it would have.

use std::sync::Arc;

use super::resources::TimingEvent;
use super::state::{self, State};
use super::waits;
use crate::api::level_zero::arguments::Skip;
use crate::api::level_zero::call::Call;
use crate::intel::driver::{CommandList, Event};

/// Hooks `zeEventQueryKernelTimestamp`, after it has succeeded.
///
/// # Safety
/// The call must be a query whose first argument is this event.
pub(in crate::api::level_zero) unsafe fn queried(call: &mut Call, event: Event) {
    waits::for_event(call, event);
    state::with(|state| {
        let substitute = state.events.get(&event)?.substitute.as_ref()?;
        // SAFETY: the substitute has all the kinds of timestamps that the program's event has.
        substitute
            .query(|handle| unsafe { call.repeat_on(handle) })
            .ok()
    });
}

/// Hooks the two queries that take a device and then a count, which the driver changes.
///
/// # Safety
/// The call must be one of those.
pub(in crate::api::level_zero) unsafe fn query_many(
    call: &mut Call,
    (event, _, &asked): (Event, Skip, &u32),
) {
    call.forward_then(|call| {
        let has_substitute =
            |state: &mut State| Some(state.events.get(&event)?.substitute.is_some());
        if state::with(has_substitute).flatten() == Some(true) {
            let count = call.words()[2] as *mut u32;
            // SAFETY: the driver has just written the count, and the call is of this event.
            unsafe {
                count.write(asked);
                queried(call, event);
            }
        }
    });
}

/// What `zeCommandListAppendQueryKernelTimestamps` must copy on the device.
#[derive(Default)]
pub(super) struct DeviceQuery {
    /// The events to give the driver.
    pub(super) events: Vec<Option<Event>>,
    /// The substitutes among them, which must not be reused until the copy has run.
    pub(super) substitutes: Vec<Arc<TimingEvent>>,
    /// The driver would have waited for these counter-based events by itself.
    pub(super) awaited: Vec<Event>,
}

impl State {
    pub(super) fn device_query(
        &mut self,
        list: CommandList,
        events: &[Option<Event>],
    ) -> DeviceQuery {
        let is_regular = self.lists.contains_key(&list);
        let mut query = DeviceQuery {
            events: events.into(),
            ..DeviceQuery::default()
        };
        for handle in query.events.iter_mut().flatten() {
            let Some(event) = self.events.get_mut(handle) else {
                continue;
            };
            let is_counter_based = event.traits.is_counter_based();
            event.traits.needs_own_timestamps |= is_regular && !is_counter_based;
            if let Some(substitute) = &event.substitute {
                query.awaited.extend(is_counter_based.then_some(*handle));
                query.substitutes.push(substitute.clone());
                *handle = substitute.handle;
            }
        }
        query
    }
}
