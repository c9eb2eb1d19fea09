// One direction of the peering through which the site's VPN reaches azburst's network.

param networkName string
param peerId string

@description('Whether the VPN gateway is in this network, and not in its peer.')
param hasGateway bool

resource peering 'Microsoft.Network/virtualNetworks/virtualNetworkPeerings@2023-11-01' = {
  name: '${networkName}/azburst-${uniqueString(peerId)}'
  properties: {
    remoteVirtualNetwork: { id: peerId }
    allowVirtualNetworkAccess: true
    allowForwardedTraffic: true
    allowGatewayTransit: hasGateway
    useRemoteGateways: !hasGateway
  }
}
