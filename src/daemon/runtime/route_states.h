/* Finds the state that each route had before a reload. Only the control thread may call these. */
#pragma once

#include "proxy/frontend.h"

/* Gives each of the frontend's routes its state. Returns false if memory ran out. */
bool route_states_attach(struct frontend *frontend);

/* Call this even if attaching failed. */
void route_states_detach(struct frontend *frontend);
